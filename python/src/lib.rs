//! Herd as a Python package.
