"""Which image has which label: pairing, published layouts, annotation formats and the audit."""
