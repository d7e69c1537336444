"""The stages that use models: dense search and rerank."""
