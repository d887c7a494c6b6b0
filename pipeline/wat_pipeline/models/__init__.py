"""The pretrained models, and the hardware that they run on."""
