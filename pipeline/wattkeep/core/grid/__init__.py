"""What the site's load looks like to the grid."""
