"""RA-NGCF and its baselines: the network, training it on Horovod, and scoring with its vectors."""
