apiVersion: v2
name: agentmem-kv
description: A context layer between agents and vLLM
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
