"""What the cluster's owner and the tasks' authors could change, from the profiles in the store."""
