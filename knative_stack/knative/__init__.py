"""What is known of Knative: its products, its ingresses, and how it reads settings. `catalog.py` lists them."""
