from crabfleet.cli.main import main

main()
