"""A3C on Ray, as in the paper's figure 4.

`worker.py` and `global_network.py` are the figure's two boxes; `algorithm.py` is the training loop that joins them.
"""
