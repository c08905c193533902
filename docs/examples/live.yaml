version: 1
site: site.yaml
gateway:
  listen: {address: 8186}
