name: welded_beam
