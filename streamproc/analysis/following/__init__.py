"""Following: a finder sees boxes, a tracker numbers them, each subject is classified, and visits result."""
