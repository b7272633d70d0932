crds:
  keep: false
routers:
  main:
    namespaces:
      default: [llama-3, "org/*"]
    anonymous: true
