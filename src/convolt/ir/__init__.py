"""The graph that every front end builds: nodes, shapes, ops, gradients and passes."""
