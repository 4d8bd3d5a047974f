"""DICOM, through pydicom. Only pixels and geometry are taken from the files."""
