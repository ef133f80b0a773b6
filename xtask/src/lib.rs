//! Lab, image, manifests and demo.
