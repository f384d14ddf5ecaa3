from relays.connect.main import main

main()
