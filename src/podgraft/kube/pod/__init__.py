"""What single settings of a pod mean to the kubelet and the scheduler."""
