"""Fencing through power devices: `method` cuts the power, `levels` judges the readings, and `restore` switches on."""
