apiVersion: v2
name: capstan
description: A Cluster API runtime extension for Helm addons and in-place Kubernetes upgrades
type: application
# Both follow VERSION in the Makefile.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [cluster-api, runtime-extension, addons, upgrades]
