"""How much does tuning save, and how much search does it take, beside other tuners?"""
