"""What a mosaic is: acquisition, domes, tilings, noise, turbulence, simulator."""
