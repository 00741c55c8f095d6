"""Install and operate Knative Serving and Kourier with Pulumi, behind a change gate."""
