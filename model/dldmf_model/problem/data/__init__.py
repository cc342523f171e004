"""Problems that are given by runs in files, with no equation."""

from ._data_spec import DataSpec
from ._node_cloud import NodeCloud
from ._outline import OUTLINE, Outline
from ._run_files import read_run

__all__ = ["OUTLINE", "DataSpec", "NodeCloud", "Outline", "read_run"]
