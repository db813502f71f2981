"""Where agents live: three small protocols, served locally or over HTTPS."""
