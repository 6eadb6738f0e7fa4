"""Whole PyTorch models on pretrained weights. See docs/pytorch.md."""
