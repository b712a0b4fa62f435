apiVersion: v2
name: lograil
description: Ships each node's pod logs, with their metadata.
version: 0.1.0
appVersion: 0.1.0
