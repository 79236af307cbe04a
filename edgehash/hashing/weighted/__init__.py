"""Training for weighted scoring: codes that are searched for, a bias for each item, and a query map."""
