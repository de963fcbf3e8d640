"""The reference backend: any network, any device."""
