from ppdm_dask.cli import main

main()
