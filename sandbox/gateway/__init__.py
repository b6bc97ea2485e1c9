"""A stand-in for the part of Stripe's API that Showrunner uses. It needs no Django."""
