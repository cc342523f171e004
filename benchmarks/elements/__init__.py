"""The finite-element solver: its speed on the cases, beside py-pde and FiPy, and its scaling."""
