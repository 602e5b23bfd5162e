"""One fit, many at a time: neighbours, graph, layout, spanning tree and groups."""
