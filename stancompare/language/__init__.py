"""Stan programs as text and as typed trees: reading, flattening, printing and rewriting them."""
