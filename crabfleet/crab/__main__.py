from crabfleet.crab.main import main

main()
