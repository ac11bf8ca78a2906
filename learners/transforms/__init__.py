"""The stored steps of a served model, and the views of the inputs that are made from them."""
