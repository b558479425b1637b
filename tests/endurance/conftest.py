def pytest_addoption(parser):
    parser.addoption("--count", type=int, default=2000, help="kills, shared between the deb and the rpm host")
    parser.addoption("--minutes", type=float, default=60, help="how long the churn lasts")
