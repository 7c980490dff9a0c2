"""The figures printed in the two papers, for the papers' own pictures."""

NOISE_LEVELS = (0.05, 0.1, 0.2, 0.4)

# 2012, Table 4. The paper's total variation counts each pair of neighbours twice, so the same
# smoothing takes twice its β here.
BETA_2012 = dict(zip(NOISE_LEVELS, (5.0, 2.3, 1.5, 0.8), strict=True))
BETA_FACTOR = 2

# 2012, Table 5, at each of NOISE_LEVELS. Its PSNR column does not use a peak of 1.
MSE_2012 = {
    "baboon": (0.0023, 0.0051, 0.0092, 0.0134),
    "barbara": (0.0015, 0.0034, 0.0062, 0.0102),
    "peppers": (0.0008, 0.0020, 0.0039, 0.0079),
    "cameraman": (0.0008, 0.0020, 0.0040, 0.0080),
    "lena": (0.0008, 0.0020, 0.0038, 0.0076),
    "man": (0.0014, 0.0031, 0.0061, 0.0108),
    "boat": (0.0012, 0.0027, 0.0051, 0.0092),
    "factory": (0.0011, 0.0025, 0.0046, 0.0084),
}

# 2014, Table 1: the PSNR, and the gain over the 2012 method.
PSNR_2014 = {
    "baboon": (23.89, 0.116),
    "barbara": (25.21, 0.131),
    "peppers": (28.16, 0.081),
    "cameraman": (28.32, 0.441),
    "lena": (27.95, 0.278),
    "man": (26.07, 0.283),
    "boat": (26.83, 0.289),
    "factory": (26.99, 0.153),
}
