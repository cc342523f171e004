"""The DLDMF paper's ablations and baselines, in compact form, on one CDR family."""
