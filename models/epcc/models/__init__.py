"""The task spec, the learned models, and the bundle that holds them.

Axis letters, here and in the planner: B robots, N candidates, H horizon steps, K history steps, L generated points,
M contour points, O observation values, D latent dimensions, A action dimensions.
"""
