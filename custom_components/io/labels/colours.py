"""The colours of the labels, in pictures and in DICOM."""

# Vermilion, sky blue and yellow stay apart in every common form of colour blindness.
LABEL_COLOURS = dict(
    enumerate(("#f2603d", "#56b4e9", "#009e73", "#f0e442", "#cc79a7", "#e69f00", "#0072b2", "#999999"), 1)
)
