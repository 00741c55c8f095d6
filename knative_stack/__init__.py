"""Install and operate Knative with Pulumi, behind a change gate."""
