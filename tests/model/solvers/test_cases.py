"""Problems as engineers write them, solved with no training.

Each file says where its truth is from.
"""

import numpy as np
import pytest

import dldmf_model
from tests.support import DATA, expectations


@pytest.mark.parametrize("path", sorted(DATA.glob("cases/*.toml")), ids=lambda path: path.stem)
def test_a_case_gives_its_right_values(path):
    model = dldmf_model.load(path)
    assert expectations(model.spec)
    for expected in expectations(model.spec):
        found = model.solve(**expected["request"])
        assert found.source == ["solver"]
        np.testing.assert_allclose(found.u.ravel(), expected["u"], atol=expected["within"], rtol=0)
