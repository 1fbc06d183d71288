import __main__

__main__.burn(1)
