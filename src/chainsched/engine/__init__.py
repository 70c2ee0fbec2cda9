"""The one step that turns due times into runs, and all that it is made of."""
