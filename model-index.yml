Import:
- configs/cpd/metafile.yaml
- configs/itsd/metafile.yaml
