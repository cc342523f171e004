"""Problems that are given by runs in files, with no equation."""

from ._coverage import Coverage
from ._data_spec import DataSpec
from ._node_cloud import NodeCloud
from ._outline import OUTLINE, Outline
from ._run import Run
from ._run_files import read_run

__all__ = ["OUTLINE", "Coverage", "DataSpec", "NodeCloud", "Outline", "Run", "read_run"]
