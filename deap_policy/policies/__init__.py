"""What a policy is: spaces, scaling, networks, and the file that holds them."""
