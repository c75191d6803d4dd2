from commission.launcher import main

main()
