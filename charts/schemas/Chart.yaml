apiVersion: v2
name: schemas
description: OpenAPI schemas that Modelkeel's CRDs are made of
type: library
version: 0.1.0
