"""The contouring controller. Axis letters are listed in `epcc.models`."""
