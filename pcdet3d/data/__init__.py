"""Data sets: finding and preparing rooms, cropping, augmentation and the data modules."""
