usage:
  mandatory-flags:
    desc: The aerofit package must be installed beside Snakemake. See the README.
  software-stack-deployment:
    conda: true
  report: true
